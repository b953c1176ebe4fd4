!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
func.func @main(%x: !v) -> (!v, tensor<1xf32>) {
  %y = "tf_device.launch"() ({
    %0 = "tf.Square"(%x) : (!v) -> !v
    tf_device.return %0 : !v
  }) {device = "/device:CPU:0"} : () -> !v
  %z = "tf_device.cluster"() ({
    %0 = "tf.Cast"(%y) : (!v) -> tensor<2xi32>
    %1 = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %2 = "tf.Max"(%0, %1) {keep_dims = true} : (tensor<2xi32>, tensor<i32>) -> tensor<1xi32>
    %3 = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
    %4 = "tf.Slice"(%y, %2, %3) : (!v, tensor<1xi32>, tensor<1xi32>) -> tensor<1xf32>
    tf_device.return %4 : tensor<1xf32>
  }) {_replication_info = #tpu, num_cores_per_replica = 1, topology = ""} : () -> tensor<1xf32>
  return %y, %z : !v, tensor<1xf32>
}
