// The parsers that example_fuzzer.c runs. The features are named f, i and s after their types.
!f = tensor<*xf32>
!i = tensor<*xi64>
!s = tensor<*x!tf_type.string>

func.func @main(%examples: !s) {
  %none = "tf.Const"() {value = dense<> : tensor<0x!tf_type.string>} : () -> !s
  %keys = "tf.Const"() {value = dense<["f", "i", "s"]> : tensor<3x!tf_type.string>} : () -> !s
  %pair = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> !f
  %zero = "tf.Const"() {value = dense<0> : tensor<i64>} : () -> !i
  %padding = "tf.Const"() {value = dense<"padding"> : tensor<!tf_type.string>} : () -> !s
  %optional = "tf.Const"() {value = dense<[false, true, true]> : tensor<3xi1>} : () -> tensor<3xi1>

  "tf.ParseExampleV2"(%examples, %none, %keys, %none, %keys) {name = "uneven", dense_shapes = [],
      resultSegmentSizes = array<i32: 3, 3, 3, 0, 3, 3>}
      : (!s, !s, !s, !s, !s) -> (!i, !i, !i, !f, !i, !s, !i, !i, !i, !f, !i, !s, !i, !i, !i)

  "tf.ParseExampleV2"(%examples, %none, %none, %keys, %none, %pair, %zero, %padding) {name = "dense",
      dense_shapes = [#tf_type.shape<2>, #tf_type.shape<?>, #tf_type.shape<?x2>],
      resultSegmentSizes = array<i32: 0, 0, 0, 3, 0, 0>}
      : (!s, !s, !s, !s, !s, !f, !i, !s) -> (!f, !i, !s)

  "tf.ParseSequenceExampleV2"(%examples, %none, %none, %none, %none, %keys, %none, %keys, %optional)
      {name = "uneven_lists", resultSegmentSizes = array<i32: 0, 0, 0, 0, 0, 0, 3, 3, 3, 0, 0, 3, 3, 3>}
      : (!s, !s, !s, !s, !s, !s, !s, !s, tensor<3xi1>)
      -> (!i, !i, !i, !f, !i, !s, !i, !i, !i, !f, !i, !s, !i, !i, !i, !i, !i, !i)

  "tf.ParseSequenceExampleV2"(%examples, %none, %none, %none, %keys, %none, %keys, %none, %optional)
      {name = "dense_lists", resultSegmentSizes = array<i32: 0, 0, 0, 0, 3, 3, 0, 0, 0, 3, 3, 0, 0, 0>,
       feature_list_dense_shapes = [#tf_type.shape<2>, #tf_type.shape<>, #tf_type.shape<1x1>]}
      : (!s, !s, !s, !s, !s, !s, !s, !s, tensor<3xi1>)
      -> (!f, !i, !s, !i, !i, !i, !f, !i, !s, !i, !i, !i)
  return
}
