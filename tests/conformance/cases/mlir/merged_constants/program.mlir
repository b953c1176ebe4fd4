!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
func.func @main(%x: !v) -> !v {
  %c = "tf.Const"() {_tpu_replicate = #tpu, value = dense<3.0> : !v} : () -> !v
  "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
  %0 = "tf.Mul"(%x, %c) : (!v, !v) -> !v
  %1 = "tf.AddV2"(%0, %c) {_tpu_replicate = #tpu} : (!v, !v) -> !v
  %2 = "tf.TPUReplicatedOutput"(%1) : (!v) -> !v
  return %2 : !v
}
