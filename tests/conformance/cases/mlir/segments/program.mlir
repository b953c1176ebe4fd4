module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @__inference_segments_544(%arg0: tensor<2x!tf_type.string> {tf._user_specified_name = "serialized"}) -> (tensor<2x2xi64>, tensor<?x2xi64>, tensor<?xi64>, tensor<2xi64>, tensor<?xi64>, tensor<3xi32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "serialized", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<> : tensor<0xi64>}> {device = ""} : () -> tensor<0xi64>
    %cst_0 = "tf.Const"() <{value = dense<"a"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
    %cst_1 = "tf.Const"() <{value = dense<> : tensor<0x!tf_type.string>}> {device = ""} : () -> tensor<0x!tf_type.string>
    %cst_2 = "tf.Const"() <{value = dense<"c"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
    %cst_3 = "tf.Const"() <{value = dense<"b"> : tensor<1x!tf_type.string>}> {device = ""} : () -> tensor<1x!tf_type.string>
    %sparse_indices, %sparse_values, %sparse_shapes, %dense_values, %ragged_values, %ragged_row_splits = "tf.ParseExampleV2"(%arg0, %cst_1, %cst_3, %cst_0, %cst_2, %cst) <{dense_shapes = [#tf_type.shape<2>], num_sparse = 1 : i64, resultSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1>}> {device = ""} : (tensor<2x!tf_type.string>, tensor<0x!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>, tensor<0xi64>) -> (tensor<?x2xi64>, tensor<?xi64>, tensor<2xi64>, tensor<2x2xi64>, tensor<?xi64>, tensor<3xi32>)
    %0 = "tf.Identity"(%dense_values) {device = ""} : (tensor<2x2xi64>) -> tensor<2x2xi64>
    %1 = "tf.Identity"(%sparse_indices) {device = ""} : (tensor<?x2xi64>) -> tensor<?x2xi64>
    %2 = "tf.Identity"(%sparse_values) {device = ""} : (tensor<?xi64>) -> tensor<?xi64>
    %3 = "tf.Identity"(%sparse_shapes) {device = ""} : (tensor<2xi64>) -> tensor<2xi64>
    %4 = "tf.Identity"(%ragged_values) {device = ""} : (tensor<?xi64>) -> tensor<?xi64>
    %5 = "tf.Identity"(%ragged_row_splits) {device = ""} : (tensor<3xi32>) -> tensor<3xi32>
    return %0, %1, %2, %3, %4, %5 : tensor<2x2xi64>, tensor<?x2xi64>, tensor<?xi64>, tensor<2xi64>, tensor<?xi64>, tensor<3xi32>
  }
}
