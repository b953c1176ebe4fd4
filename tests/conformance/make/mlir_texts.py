"""MLIR that TensorFlow's converters do not print, with answers from NumPy. mlir.py writes it."""

from typing import Any, NamedTuple

import numpy as np


class Text(NamedTuple):
    about: str
    source: str
    answers: list[Any]


X = np.array([1, 2], np.float32)
ALIASES = """\
!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
"""

TEXTS = {
    "generic_form": Text(
        "A module in generic form throughout runs, islands and a call of a quoted name included.",
        """\
"builtin.module"() ({
  "func.func"() <{function_type = (!v) -> !v, sym_name = "Neg", sym_visibility = "private"}> ({
  ^bb0(%x: !v):
    %0 = "tf.Neg"(%x) : (!v) -> !v
    "func.return"(%0) : (!v) -> ()
  }) : () -> ()
  "func.func"() <{arg_attrs = [{tf.a}], function_type = (!v) -> (!v, !v), sym_name = "main"}> ({
  ^bb0(%x: !v loc("a.py":1:2)):
    %0:2 = "tf_executor.graph"() ({
      %1:2 = "tf_executor.island"() ({
        %2 = "func.call"(%x) <{callee = @"N\\65g"}> : (!v) -> !v
        %3 = "tf.LeakyRelu"(%2) <{alpha = 0x3E800000 : f32}> : (!v) -> !v
        "tf_executor.yield"(%3) : (!v) -> ()
      }) : () -> (!v, !tf_executor.control)
      %4:2 = "tf_executor.island"(%1#1) ({
        "tf_executor.yield"(%x) : (!v) -> ()
      }) : (!tf_executor.control) -> (!v, !tf_executor.control)
      "tf_executor.fetch"(%1#0, %4#0, %4#1) : (!v, !v, !tf_executor.control) -> ()
    }) : () -> (!v, !v)
    "func.return"(%0#0, %0#1) : (!v, !v) -> ()
  }) : () -> ()
}) : () -> ()
""",
        [-X / 4, X],
    ),
    "interleaved_cluster": Text(
        "Host ops between a cluster's members go before or after it, as their resources demand.",
        """\
func.func @main(%x: !v) -> (!v, !v, !v) {
  %a = "tf.VarHandleOp"() {container = "", shared_name = "a"} : () -> !h
  "tf.AssignVariableOp"(%a, %x) : (!h, !v) -> ()
  %in = "tf.TPUReplicatedInput"(%a) : (!h) -> !h
  "tf.AssignAddVariableOp"(%in, %x) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  %after = "tf.ReadVariableOp"(%a) : (!h) -> !v
  %b = "tf.VarHandleOp"() {container = "", shared_name = "b"} : () -> !h
  %ten = arith.constant dense<10.0> : !v
  "tf.AssignVariableOp"(%b, %ten) : (!h, !v) -> ()
  %before = "tf.ReadVariableOp"(%b) : (!h) -> !v
  "tf.AssignAddVariableOp"(%b, %before) {_tpu_replicate = #tpu} : (!h, !v) -> ()
  %sum = "tf.ReadVariableOp"(%b) {_tpu_replicate = #tpu} : (!h) -> !v
  %out = "tf.TPUReplicatedOutput"(%sum) : (!v) -> !v
  "tf.AssignSubVariableOp"(%a, %out) : (!h, !v) -> ()
  "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
  %last = "tf.ReadVariableOp"(%a) : (!h) -> !v
  return %after, %out, %last : !v, !v, !v
}
""",
        [2 * X, np.array([20, 20], np.float32), 2 * X - 20],
    ),
    "aliased_handles": Text(
        "A host op waits for a cluster that changed its variable, however it came by the handle.",
        """\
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
""",
        [2 * X] * 3,
    ),
    "rare_spellings": Text(
        "Enclosed types and shapes, a declaration, a ruled comment and casts to one type all run.",
        """\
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
""",
        [X, X],
    ),
    "merged_constants": Text(
        "A constant that is marked for a cluster also serves the host ops that feed the cluster.",
        """\
func.func @main(%x: !v) -> !v {
  %c = "tf.Const"() {_tpu_replicate = #tpu, value = dense<3.0> : !v} : () -> !v
  "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
  %0 = "tf.Mul"(%x, %c) : (!v, !v) -> !v
  %1 = "tf.AddV2"(%0, %c) {_tpu_replicate = #tpu} : (!v, !v) -> !v
  %2 = "tf.TPUReplicatedOutput"(%1) : (!v) -> !v
  return %2 : !v
}
""",
        [3 * X + 3],
    ),
    "cluster_across_islands": Text(
        "A cluster goes on in an island that waits for the island where it began.",
        """\
func.func @main(%x: !v) -> !v {
  %y = tf_executor.graph {
    %a, %first = tf_executor.island {
      "tf.TPUReplicateMetadata"() {_tpu_replicate = #tpu, num_replicas = 1} : () -> ()
      %0 = "tf.Neg"(%x) {_tpu_replicate = #tpu} : (!v) -> !v
      tf_executor.yield %0 : !v
    }
    %b, %second = tf_executor.island(%first) {
      %0 = "tf.TPUReplicatedInput"(%x) : (!v) -> !v
      %1 = "tf.Mul"(%a, %0) {_tpu_replicate = #tpu} : (!v, !v) -> !v
      %2 = "tf.TPUReplicatedOutput"(%1) : (!v) -> !v
      tf_executor.yield %2 : !v
    }
    tf_executor.fetch %b, %second : !v, !tf_executor.control
  }
  return %y : !v
}
""",
        [-X * X],
    ),
    "device_regions": Text(
        "tf_device.cluster runs on a core, where an index is clamped, and launch on the host.",
        """\
func.func @main(%x: !v) -> (!v, tensor<1xf32>) {
  %y = "tf_device.launch"() ({
    %0 = "tf.Square"(%x) : (!v) -> !v
    tf_device.return %0 : !v
  }) {device = "/device:CPU:0"} : () -> !v
  %z = "tf_device.cluster"() ({
    %0 = "tf.Cast"(%y) : (!v) -> tensor<2xi32>
    %1 = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %2 = "tf.Max"(%0, %1) {keep_dims = true} : (tensor<2xi32>, tensor<i32>) -> tensor<1xi32>
    %3 = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
    %4 = "tf.Slice"(%y, %2, %3) : (!v, tensor<1xi32>, tensor<1xi32>) -> tensor<1xf32>
    tf_device.return %4 : tensor<1xf32>
  }) {_replication_info = #tpu, num_cores_per_replica = 1, topology = ""} : () -> tensor<1xf32>
  return %y, %z : !v, tensor<1xf32>
}
""",
        [X * X, np.array([4], np.float32)],
    ),
    "effects_in_regions": Text(
        "A region's writes to a captured variable happen, although nothing uses its results.",
        """\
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
""",
        [3 * X],
    ),
}
