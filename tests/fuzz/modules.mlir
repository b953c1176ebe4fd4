// Small seeds for mlir_fuzzer.c, one for each way of translating. make_seeds.py splits them.
!t = tensor<f32>
func @main(%p: tensor<i1>, %x: !t) -> !t {
  %c = constant dense<1.0> : !t
  %0 = "tf.IfRegion"(%p) ({
    %1 = "tf.AddV2"(%x, %c) : (!t, !t) -> !t
    "tf.Yield"(%1) : (!t) -> ()
  }, {
    "tf.Yield"(%x) : (!t) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> !t
  return %0 : !t
}
// -----
!t = tensor<i32>
func @main(%x: !t, %p: tensor<i1>) -> !t {
  %0 = "tf.WhileRegion"(%x) ({
  ^bb0(%a: !t):
    "tf.Yield"(%p, %a) : (tensor<i1>, !t) -> ()
  }, {
  ^bb0(%a: !t):
    %1 = "tf.CaseRegion"(%a) ({
      %2 = call @f(%x) : (!t) -> !t
      "tf.Yield"(%2) : (!t) -> ()
    }) : (!t) -> !t
    "tf.Yield"(%1) : (!t) -> ()
  }) : (!t) -> !t
  return %0 : !t
}
func private @f(%x: !t) -> !t {
  %0 = tensor.cast %x : !t to tensor<*xi32>
  return %0 : !t
}
// -----
!t = tensor<i1>
func @main(%x: !t) -> !t {
  %0 = tf_executor.graph {
    %e:2 = tf_executor.Enter %x frame "f" parallel_iterations 2 constant : !t
    %n:3 = tf_executor.NextIteration.Source : !t
    %m:3 = tf_executor.Merge %e#0, %n#0 : !t
    %l:2 = tf_executor.LoopCond %m#0 : !t
    %s:3 = tf_executor.Switch %m#0, %l#0 : !t
    %w:3 = tf_executor._SwitchN %x, %m#1 of 2 (%l#1) : !t
    %c = tf_executor.ControlTrigger %s#2
    tf_executor.NextIteration.Sink [%n#1] %s#1, %c : !t
    %r:2 = tf_executor.Exit %s#0 : !t
    tf_executor.fetch %r#0, %r#1 : !t, !tf_executor.control
  }
  return %0 : !t
}
// -----
!t = tensor<f32>
!r = tensor<!tf_type.resource<!t>>
func @main(%x: !t) {
  call @f(%x) : (!t) -> ()
  return
}
func @f(%x: !t) {
  tf_executor.graph {
    %v, %c = tf_executor.island wraps "tf.VarHandleOp"() {name = "v"} : () -> !r
    %i:3 = tf_executor.island(%c) {
      "tf.AssignVariableOp"(%v, %x) {_tpu_replicate = "a"} : (!r, !t) -> ()
      %0 = "tf.ReadVariableOp"(%v) : (!r) -> !t
      tf_executor.yield %0, %x : !t, !t
    }
    %d = tf_executor.island(%i#2) wraps "tf.NoOp"() {_tpu_replicate = "a"} : () -> ()
    tf_executor.fetch %d : !tf_executor.control
  }
  return
}
// -----
!t = tensor<2xf32>
func @main(%x: !t) -> !t {
  %0 = "tf_device.cluster"() ({
    %1 = "tf_device.launch"() ({
      %2:2 = "tf.IdentityN"(%x, %x) {_a = [@f, "b", 1.5]} : (!t, !t) -> (!t, !t)
      tf_device.return %2#1 : !t
    }) {device = "/CPU:0"} : () -> !t
    "tf.OutfeedEnqueue"(%1) : (!t) -> ()
    tf_device.return %1 : !t
  }) {_xla_compile_device_type = "TPU"} : () -> !t
  %3 = "tf.OutfeedDequeue"() : () -> !t
  %4 = "tf_device.cluster_func"(%3) {func = @f, _replication_info = "b"} : (!t) -> !t
  return %4 : !t
}
func @f(%x: !t) -> !t {
  %0 = "tf.Squeeze"(%x) {squeeze_dims = dense<0> : tensor<1xi64>} : (!t) -> !t
  return %0 : !t
}
