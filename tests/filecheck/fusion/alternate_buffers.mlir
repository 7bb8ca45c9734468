// RUN: ferry-opt --ferry-fuse %s | FileCheck %s

!i = tensor<i32>
!v = tensor<1000xf32>

// Seven steps are one before the loop, and three trips of two.
// CHECK-LABEL: func.func @reversed
// CHECK: hlo.view
// CHECK: hlo.while{{.*}}trips = 3
// CHECK-COUNT-2: hlo.view
// CHECK-NOT: hlo.view
func.func @reversed(%x: !v) -> !v {
  %zero = hlo.constant dense<0> : !i
  %r:2 = hlo.while(%zero, %x) : (!i, !v) -> (!i, !v) {
  ^bb0(%i: !i, %state: !v):
    %limit = hlo.constant dense<7> : !i
    %more = hlo.map lt %i, %limit : (!i, !i) -> tensor<i1>
    hlo.yield %more : tensor<i1>
  } do {
  ^bb0(%i: !i, %state: !v):
    %one = hlo.constant dense<1> : !i
    %next_i = hlo.map add %i, %one : (!i, !i) -> !i
    %next = hlo.view %state {dims = array<i64: 0>, steps = array<i64: -1>, offsets = array<i64: 999>} : (!v) -> !v
    hlo.yield %next_i, %next : !i, !v
  }
  return %r#1 : !v
}

// CHECK-LABEL: func.func @in_place
// CHECK: hlo.while{{.*}}trips = 7
func.func @in_place(%x: !v) -> !v {
  %zero = hlo.constant dense<0> : !i
  %r:2 = hlo.while(%zero, %x) : (!i, !v) -> (!i, !v) {
  ^bb0(%i: !i, %state: !v):
    %limit = hlo.constant dense<7> : !i
    %more = hlo.map lt %i, %limit : (!i, !i) -> tensor<i1>
    hlo.yield %more : tensor<i1>
  } do {
  ^bb0(%i: !i, %state: !v):
    %one = hlo.constant dense<1> : !i
    %next_i = hlo.map add %i, %one : (!i, !i) -> !i
    %next = hlo.map neg %state : (!v) -> !v
    hlo.yield %next_i, %next : !i, !v
  }
  return %r#1 : !v
}
