!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
!any = tensor<*x!tf_type.resource>
func.func private @same(%h: !h) -> !h {
  return %h : !h
}
func.func @main(%x: !v) -> (!v, !v, !v) {
  %a = "tf.VarHandleOp"() {container = "", shared_name = "a"} : () -> !h
  %b = "tf.VarHandleOp"() {container = "", shared_name = "b"} : () -> !h
  %c = "tf.VarHandleOp"() {container = "", shared_name = "c"} : () -> !h
  %twin = "tf.VarHandleOp"() {container = "", shared_name = "a"} : () -> !h
  %cast = "tf.Cast"(%b) {Truncate = false} : (!h) -> !any
  %returned = func.call @same(%c) : (!h) -> !h
  "tf.AssignVariableOp"(%a, %x) : (!h, !v) -> ()
  "tf.AssignVariableOp"(%b, %x) : (!h, !v) -> ()
  "tf.AssignVariableOp"(%c, %x) : (!h, !v) -> ()
  "tf.AssignAddVariableOp"(%a, %x) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  "tf.AssignAddVariableOp"(%b, %x) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  "tf.AssignAddVariableOp"(%c, %x) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  %0 = "tf.ReadVariableOp"(%twin) : (!h) -> !v
  %1 = "tf.ReadVariableOp"(%cast) : (!any) -> !v
  %2 = "tf.ReadVariableOp"(%returned) : (!h) -> !v
  %unused = "tf.Neg"(%x) {_tpu_replicate = #tpu} : (!v) -> !v
  "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
  return %0, %1, %2 : !v, !v, !v
}
