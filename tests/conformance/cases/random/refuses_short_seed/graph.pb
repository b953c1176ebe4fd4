
3
ConstConst*
dtype0*
valueB:
5
Const_1Const*
dtype0*
valueB:
P
badStatelessRandomUniformConstConst_1*
Tseed0*
T0*
dtype0"Ñ