module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @__inference_variables_455(%arg0: tensor<3xf32> {tf._user_specified_name = "x"}) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "VarHandleOp,AssignVariableOp,ReadVariableOp,while,ReadVariableOp_1,StatefulPartitionedCall,ReadVariableOp_2", inputs = "x", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal"}} {
    %0:3 = tf_executor.graph {
      %outputs:3, %control = tf_executor.island {
        %cst = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %cst_0 = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %1 = "tf.VarHandleOp"() <{container = "", shared_name = "v"}> {allowed_devices = [], debug_name = "", device = ""} : () -> tensor<!tf_type.resource<tensor<3xf32>>>
        %cst_1 = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %cst_2 = "tf.Const"() <{value = dense<-1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        "tf.AssignVariableOp"(%1, %arg0) <{validate_shape = false}> {device = ""} : (tensor<!tf_type.resource<tensor<3xf32>>>, tensor<3xf32>) -> ()
        %2 = "tf.ReadVariableOp"(%1) {device = ""} : (tensor<!tf_type.resource<tensor<3xf32>>>) -> tensor<*xf32>
        %3:5 = "tf.While"(%cst_1, %cst_2, %cst, %1, %arg0) <{body = @while_body_4060, cond = @while_cond_4050, is_stateless = false, parallel_iterations = 10 : i64, shape_invariant}> {_lower_using_switch_merge = true, _num_original_outputs = 5 : i64, _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<!tf_type.resource<tensor<3xf32>>>, tensor<3xf32>) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<!tf_type.resource>, tensor<3xf32>)
        %4 = "tf.ReadVariableOp"(%1) {device = ""} : (tensor<!tf_type.resource<tensor<3xf32>>>) -> tensor<*xf32>
        %5 = "tf.StatefulPartitionedCall"(%cst_0, %1, %arg0) <{config = "", config_proto = "\0A\07\0A\03CPU\10\01\0A\07\0A\03GPU\10\002\02J\008\01\82\01\00\92\01\02J\00", executor_type = "", f = @__inference_step_4490}> {_collective_manager_ids = [], _read_only_resource_inputs = [], device = ""} : (tensor<i32>, tensor<!tf_type.resource<tensor<3xf32>>>, tensor<3xf32>) -> tensor<*xi32>
        %6 = "tf.ReadVariableOp"(%1) {device = ""} : (tensor<!tf_type.resource<tensor<3xf32>>>) -> tensor<*xf32>
        "tf.NoOp"() {device = ""} : () -> ()
        %7 = "tf.Identity"(%2) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
        %8 = "tf.Identity"(%4) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
        %9 = "tf.Identity"(%6) {device = ""} : (tensor<*xf32>) -> tensor<*xf32>
        tf_executor.yield %7, %8, %9 : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>
      }
      tf_executor.fetch %outputs#0, %outputs#1, %outputs#2, %control : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, !tf_executor.control
    }
    return %0#0, %0#1, %0#2 : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>
  }
  func.func private @while_body_4060(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<*x!tf_type.resource> {tf._user_specified_name = "VarHandleOp"}, %arg4: tensor<3xf32> {tf._user_specified_name = "x"}) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*x!tf_type.resource>, tensor<3xf32>) attributes {tf._construction_context = "kEagerRuntime", tf.signature.is_stateful} {
    %0:5 = tf_executor.graph {
      %outputs:5, %control = tf_executor.island {
        %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %cst_0 = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %1 = "tf.AddV2"(%arg2, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
        %2 = "tf.ReadVariableOp"(%arg3) {device = ""} : (tensor<*x!tf_type.resource>) -> tensor<*xf32>
        %3 = "tf.Mul"(%2, %arg4) {device = ""} : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xf32>
        "tf.AssignAddVariableOp"(%arg3, %3) {device = ""} : (tensor<*x!tf_type.resource>, tensor<*xf32>) -> ()
        "tf.NoOp"() {device = ""} : () -> ()
        %4 = "tf.Identity"(%1) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
        %5 = "tf.AddV2"(%arg0, %cst_0) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
        %6 = "tf.Identity"(%5) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
        %7 = "tf.Identity"(%arg1) {device = ""} : (tensor<i32>) -> tensor<*xi32>
        tf_executor.yield %6, %7, %4, %arg3, %arg4 : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*x!tf_type.resource>, tensor<3xf32>
      }
      tf_executor.fetch %outputs#0, %outputs#1, %outputs#2, %outputs#3, %outputs#4, %control : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*x!tf_type.resource>, tensor<3xf32>, !tf_executor.control
    }
    return %0#0, %0#1, %0#2, %0#3, %0#4 : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*x!tf_type.resource>, tensor<3xf32>
  }
  func.func private @while_cond_4050(%arg0: tensor<i32> {tf._user_specified_name = "while/loop_counter"}, %arg1: tensor<i32> {tf._user_specified_name = "while/maximum_iterations"}, %arg2: tensor<i32>, %arg3: tensor<*x!tf_type.resource>, %arg4: tensor<*xf32>) -> tensor<*xi1> attributes {tf._construction_context = "kEagerRuntime"} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island {
        %cst = "tf.Const"() <{value = dense<3> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %1 = "tf.Less"(%arg2, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi1>
        %2 = "tf.Identity"(%1) {device = ""} : (tensor<*xi1>) -> tensor<*xi1>
        tf_executor.yield %2 : tensor<*xi1>
      }
      tf_executor.fetch %outputs : tensor<*xi1>
    }
    return %0 : tensor<*xi1>
  }
  func.func private @__inference_step_4490(%arg0: tensor<i32> {tf._user_specified_name = "i"}, %arg1: tensor<*x!tf_type.resource> {tf._user_specified_name = "VarHandleOp"}, %arg2: tensor<3xf32> {tf._user_specified_name = "x"}) -> tensor<*xi32> attributes {tf._construction_context = "kEagerRuntime", tf.signature.is_stateful} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island {
        %cst = "tf.Const"() <{value = dense<1> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %1 = "tf.AddV2"(%arg0, %cst) {device = ""} : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
        %2 = "tf.ReadVariableOp"(%arg1) {device = ""} : (tensor<*x!tf_type.resource>) -> tensor<*xf32>
        %3 = "tf.Mul"(%2, %arg2) {device = ""} : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xf32>
        "tf.AssignAddVariableOp"(%arg1, %3) {device = ""} : (tensor<*x!tf_type.resource>, tensor<*xf32>) -> ()
        "tf.NoOp"() {device = ""} : () -> ()
        %4 = "tf.Identity"(%1) {device = ""} : (tensor<*xi32>) -> tensor<*xi32>
        tf_executor.yield %4 : tensor<*xi32>
      }
      tf_executor.fetch %outputs, %control : tensor<*xi32>, !tf_executor.control
    }
    return %0 : tensor<*xi32>
  }
}
