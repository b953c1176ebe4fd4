module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @__inference_datasets_579(%arg0: tensor<i64> {tf._user_specified_name = "n"}) -> tensor<*xi64> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "RangeDataset,ReduceDataset", inputs = "n", outputs = "identity_RetVal"}} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<2> : tensor<i64>}> {device = ""} : () -> tensor<i64>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Const"() <{value = dense<false> : tensor<i1>}> {device = ""} : () -> tensor<i1>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i64>}> {device = ""} : () -> tensor<i64>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i64>}> {device = ""} : () -> tensor<i64>
      %outputs_6, %control_7 = tf_executor.island wraps "tf.Const"() <{value = dense<1> : tensor<i64>}> {device = ""} : () -> tensor<i64>
      %outputs_8, %control_9 = tf_executor.island wraps "tf.Const"() <{value = dense<10> : tensor<i64>}> {device = ""} : () -> tensor<i64>
      %outputs_10, %control_11 = tf_executor.island wraps "tf.RangeDataset"(%outputs_4, %outputs_8, %outputs_6) <{metadata = "", output_shapes = [#tf_type.shape<>], output_types = [i64], replicate_on_split = false}> {device = ""} : (tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<*x!tf_type.variant>
      %outputs_12, %control_13 = tf_executor.island wraps "tf.MapDataset"(%outputs_10, %arg0) <{f = @__inference_Dataset_map_lambda_5630, force_synchronous = false, metadata = "", output_shapes = [#tf_type.shape<>], output_types = [i64], preserve_cardinality = true, use_inter_op_parallelism = true}> {device = "", f._tf_data_function = true} : (tensor<*x!tf_type.variant>, tensor<i64>) -> tensor<*x!tf_type.variant>
      %outputs_14, %control_15 = tf_executor.island wraps "tf.BatchDatasetV2"(%outputs_12, %outputs, %outputs_0) <{metadata = "", output_shapes = [#tf_type.shape<?>], output_types = [i64], parallel_copy = false}> {device = ""} : (tensor<*x!tf_type.variant>, tensor<i64>, tensor<i1>) -> tensor<*x!tf_type.variant>
      %outputs_16, %control_17 = tf_executor.island(%control_11) wraps "tf.ReduceDataset"(%outputs_14, %outputs_2) <{Targuments = [], Tstate = [i64], f = @__inference_reduce_lambda_5760, output_shapes = [#tf_type.shape<>], output_types = [i64], use_inter_op_parallelism = true}> {device = "", f._tf_data_function = true, metadata = ""} : (tensor<*x!tf_type.variant>, tensor<i64>) -> tensor<*xi64>
      %control_18 = tf_executor.island(%control_11, %control_17) wraps "tf.NoOp"() {device = ""} : () -> ()
      %outputs_19, %control_20 = tf_executor.island(%control_18) wraps "tf.Identity"(%outputs_16) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      tf_executor.fetch %outputs_19, %control_11, %control_17 : tensor<*xi64>, !tf_executor.control, !tf_executor.control
    }
    return %0 : tensor<*xi64>
  }
  func.func private @__inference_Dataset_map_lambda_5630(%arg0: tensor<i64> {tf._user_specified_name = "args_0"}, %arg1: tensor<i64> {tf._user_specified_name = "n"}) -> tensor<*xi64> attributes {tf._construction_context = "kEagerRuntime", tf._tf_data_function = true} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Mul"(%arg0, %arg1) {device = ""} : (tensor<i64>, tensor<i64>) -> tensor<*xi64>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Identity"(%outputs) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      tf_executor.fetch %outputs_0 : tensor<*xi64>
    }
    return %0 : tensor<*xi64>
  }
  func.func private @__inference_reduce_lambda_5760(%arg0: tensor<i64> {tf._user_specified_name = "args_0"}, %arg1: tensor<?xi64> {tf._user_specified_name = "args_1"}) -> tensor<*xi64> attributes {tf._construction_context = "kEagerRuntime", tf._tf_data_function = true} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
      %outputs_0, %control_1 = tf_executor.island wraps "tf.Sum"(%arg1, %outputs) <{keep_dims = false}> {device = ""} : (tensor<?xi64>, tensor<1xi32>) -> tensor<*xi64>
      %outputs_2, %control_3 = tf_executor.island wraps "tf.AddV2"(%arg0, %outputs_0) {device = ""} : (tensor<i64>, tensor<*xi64>) -> tensor<*xi64>
      %outputs_4, %control_5 = tf_executor.island wraps "tf.Identity"(%outputs_2) {device = ""} : (tensor<*xi64>) -> tensor<*xi64>
      tf_executor.fetch %outputs_4 : tensor<*xi64>
    }
    return %0 : tensor<*xi64>
  }
}
