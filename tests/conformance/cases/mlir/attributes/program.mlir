module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2129 : i32}} {
  func.func @__inference_attributes_267(%arg0: tensor<2x6x6x2xf32> {tf._user_specified_name = "x"}) -> (tensor<2x3x2xf32>, tensor<2x3x7xi64>, tensor<3x4xf32>, tensor<4xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<3> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<[1, 3]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
    %cst_1 = "tf.Const"() <{value = dense<[[[[-0.530008435, -0.236154631, 1.81647599, -0.0498009697], [0.0866192653, -1.48707283, 1.64733911, 0.917487978]], [[1.06693482, 0.0476727299, 0.916654765, 0.370946825], [0.613189101, -0.152192965, -1.47388792, 1.02885437]], [[-1.93495965, -0.239936665, -0.204522491, -1.04286015], [0.613123118, -0.200329706, -0.43686834, 0.519841731]]], [[[-0.47657904, 1.388980e+00, 0.351455063, -4.743330e-01], [-1.94426501, -1.30775321, 1.08683074, -0.050604064]], [[-0.283125073, 1.64325166, -1.28264928, -0.585657775], [-0.472587675, 0.586337268, -0.663535177, -0.613417864]], [[-1.60514939, 0.729349375, 0.806139349, -0.476376742], [0.163339943, -1.29264617, -0.471813142, 1.37795091]]], [[[0.135730729, 2.31036353, -0.787192761, 0.580284417], [-0.195505828, 0.565817833, -0.00721135968, -0.561198115]], [[-0.867616772, 3.0660367, -0.0773450583, -2.01666069], [-0.648600578, 0.678039729, -0.500008404, 1.36044621]], [[1.00239825, -0.152338639, -0.47221595, -1.00480103], [-0.69996655, -1.4731431, 1.20439625, 1.59070075]]]]> : tensor<3x3x2x4xf32>}> {device = ""} : () -> tensor<3x3x2x4xf32>
    %cst_2 = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
    %cst_3 = "tf.Const"() <{value = dense<[3, 1]> : tensor<2xi32>}> {device = ""} : () -> tensor<2xi32>
    %cst_4 = "tf.Const"() <{value = dense<2> : tensor<i32>}> {device = ""} : () -> tensor<i32>
    %cst_5 = "tf.Const"() <{value = dense<[0, 0, 1]> : tensor<3xi32>}> {device = ""} : () -> tensor<3xi32>
    %cst_6 = "tf.Const"() <{value = dense<[0, 0, 2]> : tensor<3xi32>}> {device = ""} : () -> tensor<3xi32>
    %cst_7 = "tf.Const"() <{value = dense<[1, -1, 1]> : tensor<3xi32>}> {device = ""} : () -> tensor<3xi32>
    %cst_8 = "tf.Const"() <{value = dense<0> : tensor<4xi32>}> {device = ""} : () -> tensor<4xi32>
    %cst_9 = "tf.Const"() <{value = dense<[0, 1, 2, 1]> : tensor<4xi32>}> {device = ""} : () -> tensor<4xi32>
    %cst_10 = "tf.Const"() <{value = dense<1> : tensor<4xi32>}> {device = ""} : () -> tensor<4xi32>
    %0 = "tf.Conv2D"(%arg0, %cst_1) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [0, 0, 1, 0, 2, 1, 0, 0], padding = "EXPLICIT", strides = [1, 2, 1, 1], use_cudnn_on_gpu = true}> {device = ""} : (tensor<2x6x6x2xf32>, tensor<3x3x2x4xf32>) -> tensor<2x3x7x4xf32>
    %1 = "tf.MaxPool"(%0) <{data_format = "NHWC", explicit_paddings = [], ksize = [1, 2, 2, 1], padding = "SAME", strides = [1, 1, 1, 1]}> {device = ""} : (tensor<2x3x7x4xf32>) -> tensor<2x3x7x4xf32>
    %2 = "tf.LeakyRelu"(%1) <{alpha = 3.000000e-01 : f32}> {device = ""} : (tensor<2x3x7x4xf32>) -> tensor<2x3x7x4xf32>
    %3:2 = "tf.SplitV"(%2, %cst_0, %cst) {device = ""} : (tensor<2x3x7x4xf32>, tensor<2xi32>, tensor<i32>) -> (tensor<2x3x7x1xf32>, tensor<2x3x7x3xf32>)
    %4 = "tf.ArgMax"(%3#1, %cst) {device = ""} : (tensor<2x3x7x3xf32>, tensor<i32>) -> tensor<2x3x7xi64>
    %5 = "tf.Identity"(%4) {device = ""} : (tensor<2x3x7xi64>) -> tensor<2x3x7xi64>
    %6 = "tf.ConcatV2"(%3#1, %3#0, %3#0, %cst) {device = ""} : (tensor<2x3x7x3xf32>, tensor<2x3x7x1xf32>, tensor<2x3x7x1xf32>, tensor<i32>) -> tensor<2x3x7x5xf32>
    %7 = "tf.StridedSlice"(%6, %cst_5, %cst_6, %cst_7) <{begin_mask = 3 : i64, ellipsis_mask = 0 : i64, end_mask = 3 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 4 : i64}> {device = ""} : (tensor<2x3x7x5xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<2x3x5xf32>
    %values, %indices = "tf.TopKV2"(%7, %cst_4) <{sorted = true}> {device = ""} : (tensor<2x3x5xf32>, tensor<i32>) -> (tensor<2x3x2xf32>, tensor<2x3x2xi32>)
    %8 = "tf.Identity"(%values) {device = ""} : (tensor<2x3x2xf32>) -> tensor<2x3x2xf32>
    %9 = "tf.Einsum"(%3#1, %2) <{equation = "abcd,abce->de"}> {device = ""} : (tensor<2x3x7x3xf32>, tensor<2x3x7x4xf32>) -> tensor<3x4xf32>
    %10 = "tf.Identity"(%9) {device = ""} : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %11 = "tf.StridedSlice"(%arg0, %cst_8, %cst_9, %cst_10) <{begin_mask = 5 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 10 : i64}> {device = ""} : (tensor<2x6x6x2xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<2x2xf32>
    %12:2 = "tf.Unpack"(%11) <{axis = 0 : i64}> {device = ""} : (tensor<2x2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
    %13 = "tf.DynamicStitch"(%cst_2, %cst_3, %12#0, %12#1) {device = ""} : (tensor<2xi32>, tensor<2xi32>, tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
    %14 = "tf.Identity"(%13) {device = ""} : (tensor<4xf32>) -> tensor<4xf32>
    return %8, %5, %10, %14 : tensor<2x3x2xf32>, tensor<2x3x7xi64>, tensor<3x4xf32>, tensor<4xf32>
  }
}
