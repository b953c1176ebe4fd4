
_
ConfigureAndInitializeGlobalTPUConfigureAndInitializeGlobalTPU*
use_tfrt_host_runtime(
7
yIdentityConfigureAndInitializeGlobalTPU*
T0"Ñ