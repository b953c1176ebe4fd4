// The ops that strings_fuzzer.c runs, on a vector of one text and on a pattern or separator.
!f = tensor<*xf32>
!i = tensor<*xi64>
!s = tensor<*x!tf_type.string>

func.func @main(%text: !s, %pattern: !s) {
  %f = "tf.Const"() {value = dense<> : tensor<0xf32>} : () -> !f
  %i = "tf.Const"() {value = dense<-2> : tensor<i64>} : () -> !i
  %s = "tf.Const"() {value = dense<"<\\0>"> : tensor<!tf_type.string>} : () -> !s

  "tf.DecodeCSV"(%text, %f, %i, %s) {name = "csv", na_value = "NA"} : (!s, !f, !i, !s) -> (!f, !i, !s)
  "tf.DecodeCSV"(%text, %s, %i) {name = "columns", select_cols = [1, 3], use_quote_delim = false}
      : (!s, !s, !i) -> (!s, !i)
  "tf.StringToNumber"(%text) {name = "real"} : (!s) -> !f
  "tf.StringToNumber"(%text) {name = "integer"} : (!s) -> tensor<*xi32>
  "tf.StringSplit"(%text, %pattern) {name = "split"} : (!s, !s) -> (!i, !s, !i)
  "tf.StringSplitV2"(%text, %pattern) {name = "split_twice", maxsplit = 2} : (!s, !s) -> (!i, !s, !i)
  "tf.Substr"(%text, %i, %i) {name = "characters", unit = "UTF8_CHAR"} : (!s, !i, !i) -> !s
  "tf.DecodeBase64"(%text) {name = "base64"} : (!s) -> !s
  "tf.RegexReplace"(%text, %pattern, %s) {name = "replace"} : (!s, !s, !s) -> !s

  %encoded = "tf.EncodeBase64"(%text) {pad = true} : (!s) -> !s
  "tf.DecodeBase64"(%encoded) {name = "same"} : (!s) -> !s
  return
}
