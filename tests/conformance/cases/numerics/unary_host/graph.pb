
/
x0Placeholder*
dtype0*
shape:
/
x1Placeholder*
dtype0*
shape:
/
x2Placeholder*
dtype0*
shape:
/
x3Placeholder*
dtype0*
shape:
/
x4Placeholder*
dtype0*
shape:
3
x5Placeholder*
dtype0*
shape
:
3
x6Placeholder*
dtype0*
shape
:
3
x7Placeholder*
dtype0*
shape
:
3
x8Placeholder*
dtype0*
shape
:

initNoOp
?
AbsAbsx0*
T0*&
 _has_manual_control_dependencies(
A
CeilCeilx0*
T0*&
 _has_manual_control_dependencies(
C
FloorFloorx0*
T0*&
 _has_manual_control_dependencies(
A
RintRintx0*
T0*&
 _has_manual_control_dependencies(
C
RoundRoundx0*
T0*&
 _has_manual_control_dependencies(
A
SignSignx0*
T0*&
 _has_manual_control_dependencies(
?
NegNegx0*
T0*&
 _has_manual_control_dependencies(
E
SquareSquarex0*
T0*&
 _has_manual_control_dependencies(
?
InvInvx0*
T0*&
 _has_manual_control_dependencies(
M

Reciprocal
Reciprocalx0*
T0*&
 _has_manual_control_dependencies(
A
SqrtSqrtx0*
T0*&
 _has_manual_control_dependencies(
C
RsqrtRsqrtx0*
T0*&
 _has_manual_control_dependencies(
?
ExpExpx0*
T0*&
 _has_manual_control_dependencies(
C
Expm1Expm1x0*
T0*&
 _has_manual_control_dependencies(
?
LogLogx0*
T0*&
 _has_manual_control_dependencies(
C
Log1pLog1px0*
T0*&
 _has_manual_control_dependencies(
G
SigmoidSigmoidx0*
T0*&
 _has_manual_control_dependencies(
A
TanhTanhx0*
T0*&
 _has_manual_control_dependencies(
?
ErfErfx0*
T0*&
 _has_manual_control_dependencies(
I
IsFiniteIsFinitex0*
T0*&
 _has_manual_control_dependencies(
C
IsInfIsInfx0*
T0*&
 _has_manual_control_dependencies(
C
IsNanIsNanx0*
T0*&
 _has_manual_control_dependencies(
A
ReluRelux0*
T0*&
 _has_manual_control_dependencies(
C
Relu6Relu6x0*
T0*&
 _has_manual_control_dependencies(
[
	LeakyRelu	LeakyRelux0*
T0*&
 _has_manual_control_dependencies(*
alpha%млL>
?
EluElux0*
T0*&
 _has_manual_control_dependencies(
A
SeluSelux0*
T0*&
 _has_manual_control_dependencies(
I
SoftplusSoftplusx0*
T0*&
 _has_manual_control_dependencies(
I
SoftsignSoftsignx0*
T0*&
 _has_manual_control_dependencies(
G
DigammaDigammax1*
T0*&
 _has_manual_control_dependencies(
C
NdtriNdtrix2*
T0*&
 _has_manual_control_dependencies(
E
Ndtri_1Ndtrix3*
T0*&
 _has_manual_control_dependencies(
E
Relu6_1Relu6x4*
T0*&
 _has_manual_control_dependencies(
W
PopulationCountPopulationCountx4*
T0*&
 _has_manual_control_dependencies(
E
InvertInvertx4*
T0*&
 _has_manual_control_dependencies(
C
Sign_1Signx4*
T0*&
 _has_manual_control_dependencies(
M
RealRealx5*

Tout0*
T0*&
 _has_manual_control_dependencies(
M
ImagImagx5*

Tout0*
T0*&
 _has_manual_control_dependencies(
Y

ComplexAbs
ComplexAbsx5*

Tout0*
T0*&
 _has_manual_control_dependencies(
O
AngleAnglex5*

Tout0*
T0*&
 _has_manual_control_dependencies(
A
ConjConjx5*
T0*&
 _has_manual_control_dependencies(
A
Neg_1Negx5*
T0*&
 _has_manual_control_dependencies(
G
Square_1Squarex5*
T0*&
 _has_manual_control_dependencies(
O
Reciprocal_1
Reciprocalx5*
T0*&
 _has_manual_control_dependencies(
A
Exp_1Expx5*
T0*&
 _has_manual_control_dependencies(
A
Log_1Logx5*
T0*&
 _has_manual_control_dependencies(
C
Sqrt_1Sqrtx5*
T0*&
 _has_manual_control_dependencies(
C
Sign_2Signx5*
T0*&
 _has_manual_control_dependencies(
M
ReluGradReluGradx6x7*
T0*&
 _has_manual_control_dependencies(
O
	Relu6Grad	Relu6Gradx6x7*
T0*&
 _has_manual_control_dependencies(
g
LeakyReluGradLeakyReluGradx6x7*
T0*&
 _has_manual_control_dependencies(*
alpha%млL>
K
EluGradEluGradx6x7*
T0*&
 _has_manual_control_dependencies(
M
SeluGradSeluGradx6x7*
T0*&
 _has_manual_control_dependencies(
U
SoftplusGradSoftplusGradx6x7*
T0*&
 _has_manual_control_dependencies(
U
SoftsignGradSoftsignGradx6x7*
T0*&
 _has_manual_control_dependencies(
S
SigmoidGradSigmoidGradx6x7*
T0*&
 _has_manual_control_dependencies(
M
TanhGradTanhGradx6x7*
T0*&
 _has_manual_control_dependencies(
K
InvGradInvGradx6x7*
T0*&
 _has_manual_control_dependencies(
Y
ReciprocalGradReciprocalGradx6x7*
T0*&
 _has_manual_control_dependencies(
M
SqrtGradSqrtGradx6x7*
T0*&
 _has_manual_control_dependencies(
O
	RsqrtGrad	RsqrtGradx6x7*
T0*&
 _has_manual_control_dependencies(
[
ReciprocalGrad_1ReciprocalGradx5x8*
T0*&
 _has_manual_control_dependencies(
O

SqrtGrad_1SqrtGradx5x8*
T0*&
 _has_manual_control_dependencies(
Q
RsqrtGrad_1	RsqrtGradx5x8*
T0*&
 _has_manual_control_dependencies(
U
SigmoidGrad_1SigmoidGradx5x8*
T0*&
 _has_manual_control_dependencies(
O

TanhGrad_1TanhGradx5x8*
T0*&
 _has_manual_control_dependencies(
!
Abs.0.0IdentityAbs*
T0
#
Ceil.1.0IdentityCeil*
T0
%
	Floor.2.0IdentityFloor*
T0
#
Rint.3.0IdentityRint*
T0
%
	Round.4.0IdentityRound*
T0
#
Sign.5.0IdentitySign*
T0
!
Neg.6.0IdentityNeg*
T0
'

Square.7.0IdentitySquare*
T0
!
Inv.8.0IdentityInv*
T0
/
Reciprocal.9.0Identity
Reciprocal*
T0
$
	Sqrt.10.0IdentitySqrt*
T0
&

Rsqrt.11.0IdentityRsqrt*
T0
"
Exp.12.0IdentityExp*
T0
&

Expm1.13.0IdentityExpm1*
T0
"
Log.14.0IdentityLog*
T0
&

Log1p.15.0IdentityLog1p*
T0
*
Sigmoid.16.0IdentitySigmoid*
T0
$
	Tanh.17.0IdentityTanh*
T0
"
Erf.18.0IdentityErf*
T0
,
IsFinite.19.0IdentityIsFinite*
T0

&

IsInf.20.0IdentityIsInf*
T0

&

IsNan.21.0IdentityIsNan*
T0

$
	Relu.22.0IdentityRelu*
T0
&

Relu6.23.0IdentityRelu6*
T0
.
LeakyRelu.24.0Identity	LeakyRelu*
T0
"
Elu.25.0IdentityElu*
T0
$
	Selu.26.0IdentitySelu*
T0
,
Softplus.27.0IdentitySoftplus*
T0
,
Softsign.28.0IdentitySoftsign*
T0
*
Digamma.29.0IdentityDigamma*
T0
&

Ndtri.30.0IdentityNdtri*
T0
(

Ndtri.31.0IdentityNdtri_1*
T0
(

Relu6.32.0IdentityRelu6_1*
T0
:
PopulationCount.33.0IdentityPopulationCount*
T0
(
Invert.34.0IdentityInvert*
T0
&
	Sign.35.0IdentitySign_1*
T0
$
	Real.36.0IdentityReal*
T0
$
	Imag.37.0IdentityImag*
T0
0
ComplexAbs.38.0Identity
ComplexAbs*
T0
&

Angle.39.0IdentityAngle*
T0
$
	Conj.40.0IdentityConj*
T0
$
Neg.41.0IdentityNeg_1*
T0
*
Square.42.0IdentitySquare_1*
T0
2
Reciprocal.43.0IdentityReciprocal_1*
T0
$
Exp.44.0IdentityExp_1*
T0
$
Log.45.0IdentityLog_1*
T0
&
	Sqrt.46.0IdentitySqrt_1*
T0
&
	Sign.47.0IdentitySign_2*
T0
,
ReluGrad.48.0IdentityReluGrad*
T0
.
Relu6Grad.49.0Identity	Relu6Grad*
T0
6
LeakyReluGrad.50.0IdentityLeakyReluGrad*
T0
*
EluGrad.51.0IdentityEluGrad*
T0
,
SeluGrad.52.0IdentitySeluGrad*
T0
4
SoftplusGrad.53.0IdentitySoftplusGrad*
T0
4
SoftsignGrad.54.0IdentitySoftsignGrad*
T0
2
SigmoidGrad.55.0IdentitySigmoidGrad*
T0
,
TanhGrad.56.0IdentityTanhGrad*
T0
*
InvGrad.57.0IdentityInvGrad*
T0
8
ReciprocalGrad.58.0IdentityReciprocalGrad*
T0
,
SqrtGrad.59.0IdentitySqrtGrad*
T0
.
RsqrtGrad.60.0Identity	RsqrtGrad*
T0
:
ReciprocalGrad.61.0IdentityReciprocalGrad_1*
T0
.
SqrtGrad.62.0Identity
SqrtGrad_1*
T0
0
RsqrtGrad.63.0IdentityRsqrtGrad_1*
T0
4
SigmoidGrad.64.0IdentitySigmoidGrad_1*
T0
.
TanhGrad.65.0Identity
TanhGrad_1*
T0"я