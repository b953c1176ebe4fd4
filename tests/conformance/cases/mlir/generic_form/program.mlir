!v = tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
#tpu = "cluster"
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
        %2 = "func.call"(%x) <{callee = @"N\65g"}> : (!v) -> !v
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
