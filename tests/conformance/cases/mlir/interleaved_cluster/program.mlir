!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
func.func @main(%x: !v) -> (!v, !v, !v) {
  %a = "tf.VarHandleOp"() {container = "", shared_name = "a"} : () -> !h
  "tf.AssignVariableOp"(%a, %x) : (!h, !v) -> ()
  %in = "tf.TPUReplicatedInput"(%a) : (!h) -> !h
  "tf.AssignAddVariableOp"(%in, %x) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  %after = "tf.ReadVariableOp"(%a) : (!h) -> !v
  %b = "tf.VarHandleOp"() {container = "", shared_name = "b"} : () -> !h
  %ten = arith.constant dense<10.0> : !v
  "tf.AssignVariableOp"(%b, %ten) : (!h, !v) -> ()
  %before = "tf.ReadVariableOp"(%b) : (!h) -> !v
  "tf.AssignAddVariableOp"(%b, %before) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  %sum = "tf.ReadVariableOp"(%b) {_tpu_replicate = #tpu} : (!h) -> !v
  %out = "tf.TPUReplicatedOutput"(%sum) : (!v) -> !v
  "tf.AssignSubVariableOp"(%a, %out) : (!h, !v) -> ()
  "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
  %last = "tf.ReadVariableOp"(%a) : (!h) -> !v
  return %after, %out, %last : !v, !v, !v
}
