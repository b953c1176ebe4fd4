!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
!text = tensor<2x!tf_type<string>>
!list = tensor<!tf_type<variant<tensor<f32>>>>
!any = tensor<*x!tf_type.variant>
func.func private @declared(%x: !v) -> !v
func.func @main(%x: !v) -> (!v, !v) {
  // ---------- A rule does not end the module. ----------
  %0 = "tf.EnsureShape"(%x) {shape = #tf_type<shape<2>>} : (!v) -> !v
  %text = "tf.AsString"(%0) : (!v) -> !text
  %same = "tf.Cast"(%text) : (!text) -> !text
  %1 = "tf.StringToNumber"(%same) : (!text) -> !v
  %none = "tf.Const"() {value = dense<> : tensor<0xi32>} : () -> tensor<0xi32>
  %list = "tf.TensorListFromTensor"(%x, %none) : (!v, tensor<0xi32>) -> !list
  %vague = "tf.Cast"(%list) : (!list) -> !any
  %2 = "tf.TensorListStack"(%vague, %none) : (!any, tensor<0xi32>) -> !v
  return %1, %2 : !v, !v
}
