¦
©}
.
Identity

input"T
output"T"	
Ttype

NoOp
C
Placeholder
output"dtype"
dtypetype"
shapeshape:"serve*2.19.12v2.19.0-10-gf4247ebb6f98é
:
int8Placeholder*
_output_shapes
:*
dtype0
;
int16Placeholder*
_output_shapes
:*
dtype0
;
int32Placeholder*
_output_shapes
:*
dtype0
;
int64Placeholder*
_output_shapes
:*
dtype0	
;
uint8Placeholder*
_output_shapes
:*
dtype0
<
uint16Placeholder*
_output_shapes
:*
dtype0
<
uint32Placeholder*
_output_shapes
:*
dtype0
<
uint64Placeholder*
_output_shapes
:*
dtype0
=
float16Placeholder*
_output_shapes
:*
dtype0
>
bfloat16Placeholder*
_output_shapes
:*
dtype0
=
float32Placeholder*
_output_shapes
:*
dtype0
=
float64Placeholder*
_output_shapes
:*
dtype0
?
	complex64Placeholder*
_output_shapes
:*
dtype0
:
boolPlaceholder*
_output_shapes
:*
dtype0

<
stringPlaceholder*
_output_shapes
:*
dtype0
=
IdentityIdentityint8*
T0*
_output_shapes
:
@

Identity_1Identityint16*
T0*
_output_shapes
:
@

Identity_2Identityint32*
T0*
_output_shapes
:
@

Identity_3Identityint64*
T0	*
_output_shapes
:
@

Identity_4Identityuint8*
T0*
_output_shapes
:
A

Identity_5Identityuint16*
T0*
_output_shapes
:
A

Identity_6Identityuint32*
T0*
_output_shapes
:
A

Identity_7Identityuint64*
T0*
_output_shapes
:
B

Identity_8Identityfloat16*
T0*
_output_shapes
:
C

Identity_9Identitybfloat16*
T0*
_output_shapes
:
C
Identity_10Identityfloat32*
T0*
_output_shapes
:
C
Identity_11Identityfloat64*
T0*
_output_shapes
:
E
Identity_12Identity	complex64*
T0*
_output_shapes
:
@
Identity_13Identitybool*
T0
*
_output_shapes
:
B
Identity_14Identitystring*
T0*
_output_shapes
:
B
Identity_15Identitystring*
T0*
_output_shapes
:

initNoOp"Ñ*\
bfloat16P

x

bfloat16:0
y
Identity_9:0tensorflow/serving/predict*U
boolM

x
bool:0

y
Identity_13:0
tensorflow/serving/predict*^
bytesU

x
string:0 
y_bytes
Identity_15:0tensorflow/serving/predict*_
	complex64R

x
complex64:0
y
Identity_12:0tensorflow/serving/predict*Z
float16O

x
	float16:0
y
Identity_8:0tensorflow/serving/predict*[
float32P

x
	float32:0
y
Identity_10:0tensorflow/serving/predict*[
float64P

x
	float64:0
y
Identity_11:0tensorflow/serving/predict*V
int16M

x
int16:0
y
Identity_1:0tensorflow/serving/predict*V
int32M

x
int32:0
y
Identity_2:0tensorflow/serving/predict*V
int64M

x
int64:0	
y
Identity_3:0	tensorflow/serving/predict*R
int8J

x
int8:0
y

Identity:0tensorflow/serving/predict*c
serving_defaultP

x
	float32:0
y
Identity_10:0tensorflow/serving/predict*Y
stringO

x
string:0
y
Identity_14:0tensorflow/serving/predict*X
uint16N

x
uint16:0
y
Identity_5:0tensorflow/serving/predict*X
uint32N

x
uint32:0
y
Identity_6:0tensorflow/serving/predict*X
uint64N

x
uint64:0
y
Identity_7:0tensorflow/serving/predict*V
uint8M

x
uint8:0
y
Identity_4:0tensorflow/serving/predict