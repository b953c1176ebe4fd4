!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
func.func @main(%x: !v) -> !v {
  %v = "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> !h
  "tf.AssignVariableOp"(%v, %x) : (!h, !v) -> ()
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %three = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.WhileRegion"(%three) ({
  ^bb0(%i: tensor<i32>):
    %go = "tf.GreaterEqual"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%go, %i) : (tensor<i1>, tensor<i32>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    %early = "tf.Greater"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.IfRegion"(%early) ({
      "tf.AssignAddVariableOp"(%v, %x) : (!h, !v) -> ()
      "tf.Yield"() : () -> ()
    }, {
      "tf.Yield"() : () -> ()
    }) {is_stateless = false} : (tensor<i1>) -> ()
    %next = "tf.Sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }) {is_stateless = false} : (tensor<i32>) -> tensor<i32>
  %y = "tf.ReadVariableOp"(%v) : (!h) -> !v
  return %y : !v
}
