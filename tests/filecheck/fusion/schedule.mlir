// RUN: ferry-opt --hlo-schedule %s | FileCheck %s

!v = tensor<64xf32>
!s = tensor<f32>

// CHECK-LABEL: @readers_go_before_the_update_and_sources_go_late(
// CHECK-NEXT: hlo.map exp
// CHECK-NEXT: hlo.constant
// CHECK-NEXT: hlo.scatter
func.func @readers_go_before_the_update_and_sources_go_late(%a: !v, %at: tensor<i32>) -> (!v, !v) {
  %one = hlo.constant dense<1.0> : !s
  %0 = hlo.scatter(%a) with (%one) at (%at) {dims = array<i64>, start_dims = array<i64: 0>} : (!v, !s, tensor<i32>) -> !v {
  ^bb0(%old: !s, %new: !s):
    hlo.yield %new : !s
  }
  %1 = hlo.map exp %a : (!v) -> !v
  return %0, %1 : !v, !v
}

// CHECK-LABEL: @work_goes_between_send_and_recv(
// CHECK-NEXT: hlo.map neg
// CHECK-NEXT: hlo.send
// CHECK-NEXT: hlo.map exp
// CHECK-NEXT: hlo.map log
// CHECK-NEXT: hlo.recv
func.func @work_goes_between_send_and_recv(%a: !v) -> (!v, !v, !v) {
  %0 = hlo.map exp %a : (!v) -> !v
  %question = hlo.map neg %a : (!v) -> !v
  hlo.send %question {channel = 1, channel_name = "", types = [!v]} : (!v) -> ()
  %1 = hlo.recv {channel = 2, channel_name = "", types = [!v]} : () -> !v
  %2 = hlo.map log %a : (!v) -> !v
  return %0, %1, %2 : !v, !v, !v
}
