!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
func.func @main(%x: !v) -> !v {
  %y = tf_executor.graph {
    %a, %first = tf_executor.island {
      "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
      %0 = "tf.Neg"(%x) {_tpu_replicate = #tpu} : (!v) -> !v
      tf_executor.yield %0 : !v
    }
    %b, %second = tf_executor.island(%first) {
      %0 = "tf.TPUReplicatedInput"(%x) : (!v) -> !v
      %1 = "tf.Mul"(%a, %0) {_tpu_replicate = #tpu} : (!v, !v) -> !v
      %2 = "tf.TPUReplicatedOutput"(%1) : (!v) -> !v
      tf_executor.yield %2 : !v
    }
    tf_executor.fetch %b, %second : !v, !tf_executor.control
  }
  return %y : !v
}
