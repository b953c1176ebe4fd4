module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @main(%arg0: tensor<3xf32>, %arg1: tensor<i32>) -> (tensor<*xi32>, tensor<*xf32>) attributes {tf.entry_function = {control_outputs = "", inputs = "x0,x1", outputs = "Identity,Identity_1"}} {
    %0:2 = tf_executor.graph {
      %output, %token, %control = tf_executor.NextIteration.Source : tensor<*xf32> {T = f32, device = ""}
      %output_0, %token_1, %control_2 = tf_executor.NextIteration.Source : tensor<*xi32> {T = i32, device = ""}
      %outputs, %control_3 = tf_executor.island wraps "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %output_4, %control_5 = tf_executor.Enter %outputs frame "while/while_context" : (tensor<i32>) -> (tensor<*xi32>, !tf_executor.control) {T = i32, device = ""}
      %output_6, %value_index, %control_7 = tf_executor.Merge %output_4, %output_0 : tensor<*xi32> {N = 2 : i64, T = i32, device = ""}
      %output_8, %control_9 = tf_executor.Enter %arg0 frame "while/while_context" : (tensor<3xf32>) -> (tensor<*xf32>, !tf_executor.control) {T = f32, device = ""}
      %output_10, %value_index_11, %control_12 = tf_executor.Merge %output_8, %output : tensor<*xf32> {N = 2 : i64, T = f32, device = ""}
      %output_13, %control_14 = tf_executor.Enter %arg0 frame "while/while_context" constant  : tensor<3xf32> {T = f32, device = ""}
      %output_15, %control_16 = tf_executor.Enter %arg1 frame "while/while_context" constant  : tensor<i32> {T = i32, device = ""}
      %outputs_17, %control_18 = tf_executor.island wraps "tf.Less"(%output_6, %output_15) {device = ""} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi1>
      %output_19, %control_20 = tf_executor.LoopCond %outputs_17 : (tensor<*xi1>) -> (tensor<i1>, !tf_executor.control) {device = ""}
      %falseOutput, %trueOutput, %control_21 = tf_executor.Switch %output_6, %output_19 : tensor<*xi32> {T = i32, _class = ["loc:@while/Merge"], device = ""}
      %output_22, %control_23 = tf_executor.Exit %falseOutput : tensor<*xi32> {T = i32, device = ""}
      %outputs_24, %control_25 = tf_executor.island wraps "tf.Identity"(%output_22) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_26, %control_27 = tf_executor.island wraps "tf.Identity"(%trueOutput) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
      %outputs_28, %control_29 = tf_executor.island(%control_27) wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_30, %control_31 = tf_executor.island wraps "tf.Greater"(%outputs_26, %outputs_28) {device = ""} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi1>
      %falseOutput_32, %trueOutput_33, %control_34 = tf_executor.Switch %outputs_30, %outputs_30 : (tensor<*xi1>, tensor<*xi1>) -> (tensor<*xi1>, tensor<*xi1>, !tf_executor.control) {T = i1, device = ""}
      %outputs_35, %control_36 = tf_executor.island wraps "tf.Identity"(%falseOutput_32) {device = ""} : (tensor<*xi1>) -> tensor<*xi1>
      %outputs_37, %control_38 = tf_executor.island(%control_36) wraps "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> {device = ""} : () -> tensor<f32>
      %outputs_39, %control_40 = tf_executor.island wraps "tf.Identity"(%trueOutput_33) {device = ""} : (tensor<*xi1>) -> tensor<*xi1>
      %outputs_41, %control_42 = tf_executor.island wraps "tf.Identity"(%outputs_30) {device = ""} : (tensor<*xi1>) -> tensor<*xi1>
      %falseOutput_43, %trueOutput_44, %control_45 = tf_executor.Switch %output_13, %outputs_41 : (tensor<3xf32>, tensor<*xi1>) -> (tensor<3xf32>, tensor<3xf32>, !tf_executor.control) {T = f32, _class = ["loc:@while/cond/mul/Enter"], device = ""}
      %outputs_46, %control_47 = tf_executor.island(%control_27) wraps "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
      %outputs_48, %control_49 = tf_executor.island wraps "tf.AddV2"(%outputs_26, %outputs_46) {device = ""} : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
      tf_executor.NextIteration.Sink[%token_1] %outputs_48 : tensor<*xi32> {T = i32, device = ""}
      %falseOutput_50, %trueOutput_51, %control_52 = tf_executor.Switch %output_10, %output_19 : tensor<*xf32> {T = f32, _class = ["loc:@while/Merge_1"], device = ""}
      %output_53, %control_54 = tf_executor.Exit %falseOutput_50 : tensor<*xf32> {T = f32, device = ""}
      %outputs_55, %control_56 = tf_executor.island wraps "tf.Identity"(%output_53) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %outputs_57, %control_58 = tf_executor.island wraps "tf.Identity"(%trueOutput_51) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
      %falseOutput_59, %trueOutput_60, %control_61 = tf_executor.Switch %outputs_57, %outputs_41 : (tensor<*xf32>, tensor<*xi1>) -> (tensor<*xf32>, tensor<*xf32>, !tf_executor.control) {T = f32, _class = ["loc:@while/Identity_1"], device = ""}
      %outputs_62, %control_63 = tf_executor.island wraps "tf.AddV2"(%falseOutput_59, %outputs_37) {device = ""} : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
      %falseOutput_64, %trueOutput_65, %control_66 = tf_executor.Switch %outputs_57, %outputs_41 : (tensor<*xf32>, tensor<*xi1>) -> (tensor<*xf32>, tensor<*xf32>, !tf_executor.control) {T = f32, _class = ["loc:@while/Identity_1"], device = ""}
      %outputs_67, %control_68 = tf_executor.island wraps "tf.Mul"(%trueOutput_65, %trueOutput_44) {device = ""} : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xf32>
      %output_69, %value_index_70, %control_71 = tf_executor.Merge %outputs_62, %outputs_67 : tensor<*xf32> {N = 2 : i64, T = f32, device = ""}
      tf_executor.NextIteration.Sink[%token] %output_69 : tensor<*xf32> {T = f32, device = ""}
      tf_executor.fetch %outputs_24, %outputs_55 : tensor<*xi32>, tensor<*xf32>
    }
    return %0#0, %0#1 : tensor<*xi32>, tensor<*xf32>
  }
}
