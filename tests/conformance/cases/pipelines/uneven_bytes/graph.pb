
A
DecodeRaw/bytesConst*
dtype0*
valueBBabBc
L
	DecodeRaw	DecodeRawDecodeRaw/bytes*
little_endian(*
out_type0
(
result_0Identity	DecodeRaw*
T0"Ñ