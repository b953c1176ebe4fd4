module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @__inference_nested_control_flow_396(%arg0: tensor<3xf32> {tf._user_specified_name = "x"}, %arg1: tensor<i32> {tf._user_specified_name = "n"}) -> (tensor<i32>, tensor<3xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x,n", outputs = "identity_RetVal,identity_1_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<2> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_1 = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %0 = "tf.Sin"(%arg0) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
    %1:3 = "tf.WhileRegion"(%cst_1, %cst_1, %arg0) <{is_stateless = true, parallel_iterations = 10 : i64, shape_invariant}> ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<3xf32>):
      %4 = "tf.Less"(%arg3, %arg1) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %5 = "tf.Identity"(%4) {device = ""} : (tensor<i1>) -> tensor<i1>
      "tf.Yield"(%5) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<3xf32>):
      %4 = "tf.Minimum"(%arg3, %cst_0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %5 = "tf.AddV2"(%arg3, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %6 = "tf.Identity"(%5) {device = ""} : (tensor<i32>) -> tensor<i32>
      %7 = "tf.CaseRegion"(%4) <{is_stateless = true}> ({
        %12 = "tf.Mul"(%arg4, %arg0) {device = ""} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
        %13 = "tf.Identity"(%12) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
        "tf.Yield"(%13) : (tensor<3xf32>) -> ()
      }, {
        %12:3 = "tf.WhileRegion"(%cst_1, %cst_1, %arg4) <{is_stateless = true, parallel_iterations = 10 : i64, shape_invariant}> ({
        ^bb0(%arg5: tensor<i32>, %arg6: tensor<i32>, %arg7: tensor<3xf32>):
          %14 = "tf.Less"(%arg6, %arg3) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
          %15 = "tf.Identity"(%14) {device = ""} : (tensor<i1>) -> tensor<i1>
          "tf.Yield"(%15) : (tensor<i1>) -> ()
        }, {
        ^bb0(%arg5: tensor<i32>, %arg6: tensor<i32>, %arg7: tensor<3xf32>):
          %14 = "tf.AddV2"(%arg6, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
          %15 = "tf.Identity"(%14) {device = ""} : (tensor<i32>) -> tensor<i32>
          %16 = "tf.AddV2"(%arg7, %0) {device = ""} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
          %17 = "tf.Identity"(%16) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
          %18 = "tf.AddV2"(%arg5, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
          %19 = "tf.Identity"(%18) {device = ""} : (tensor<i32>) -> tensor<i32>
          "tf.Yield"(%19, %15, %17) : (tensor<i32>, tensor<i32>, tensor<3xf32>) -> ()
        }) {_lower_using_switch_merge = true, _num_original_outputs = 6 : i64, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<i32>, tensor<3xf32>) -> (tensor<i32>, tensor<i32>, tensor<3xf32>)
        %13 = "tf.Identity"(%12#2) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
        "tf.Yield"(%13) : (tensor<3xf32>) -> ()
      }, {
        %12 = "tf.Greater"(%arg3, %cst_0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %13 = "tf.IfRegion"(%12) <{_else_func_name = "while_switch_case_indexed_case_cond_false_3550", _then_func_name = "while_switch_case_indexed_case_cond_true_3540", is_stateless = true}> ({
          %16 = "tf.Sub"(%arg4, %0) {device = ""} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
          %17 = "tf.Identity"(%16) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
          "tf.Yield"(%17) : (tensor<3xf32>) -> ()
        }, {
          %16 = "tf.Neg"(%arg4) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
          %17 = "tf.Identity"(%16) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
          "tf.Yield"(%17) : (tensor<3xf32>) -> ()
        }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i1>) -> tensor<3xf32>
        %14 = "tf.Identity"(%13) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
        %15 = "tf.Identity"(%14) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
        "tf.Yield"(%15) : (tensor<3xf32>) -> ()
      }) {_lower_using_switch_merge = true, _read_only_resource_inputs = [], device = ""} : (tensor<i32>) -> tensor<3xf32>
      %8 = "tf.Identity"(%7) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
      %9 = "tf.Identity"(%8) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
      %10 = "tf.AddV2"(%arg2, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %11 = "tf.Identity"(%10) {device = ""} : (tensor<i32>) -> tensor<i32>
      "tf.Yield"(%11, %6, %9) : (tensor<i32>, tensor<i32>, tensor<3xf32>) -> ()
    }) {_lower_using_switch_merge = true, _num_original_outputs = 7 : i64, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<i32>, tensor<3xf32>) -> (tensor<i32>, tensor<i32>, tensor<3xf32>)
    %2 = "tf.Identity"(%1#1) {device = ""} : (tensor<i32>) -> tensor<i32>
    %3 = "tf.Identity"(%1#2) {device = ""} : (tensor<3xf32>) -> tensor<3xf32>
    return %2, %3 : tensor<i32>, tensor<3xf32>
  }
}
