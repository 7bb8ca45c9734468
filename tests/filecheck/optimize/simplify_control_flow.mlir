// RUN: ferry-opt --hlo-simplify-control-flow %s | FileCheck %s

// CHECK-LABEL: @negative_index_takes_the_last_branch(
func.func @negative_index_takes_the_last_branch(%x: tensor<f32>) -> tensor<f32> {
  // CHECK-NEXT: hlo.map exp %arg0
  // CHECK-NEXT: return
  %index = hlo.constant dense<-1> : tensor<i32>
  %0 = hlo.case %index : (tensor<i32>) -> tensor<f32> {
    hlo.yield %x : tensor<f32>
  }, {
    %1 = hlo.map exp %x : (tensor<f32>) -> tensor<f32>
    hlo.yield %1 : tensor<f32>
  }
  return %0 : tensor<f32>
}

// CHECK-LABEL: @needless_state(
func.func @needless_state(%x: tensor<f32>, %limit: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  // CHECK-NEXT: %[[LOOP:.*]] = hlo.while(%arg0) :
  // CHECK: hlo.map lt %{{.*}}, %arg1
  // CHECK-NOT: hlo.map exp
  // CHECK: return %arg1, %[[LOOP]]
  %0:4 = hlo.while(%x, %limit, %x, %x) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  ^bb0(%a: tensor<f32>, %constant: tensor<f32>, %duplicate: tensor<f32>, %dead: tensor<f32>):
    %go = hlo.map lt %a, %constant : (tensor<f32>, tensor<f32>) -> tensor<i1>
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%a: tensor<f32>, %constant: tensor<f32>, %duplicate: tensor<f32>, %dead: tensor<f32>):
    %next = hlo.map add %a, %duplicate : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %unread = hlo.map exp %dead : (tensor<f32>) -> tensor<f32>
    hlo.yield %next, %constant, %next, %unread : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
  }
  return %0#1, %0#2 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @swapped_and_sent_state_stays(
func.func @swapped_and_sent_state_stays(%x: tensor<f32>, %y: tensor<f32>, %go: tensor<i1>) {
  // CHECK-NEXT: hlo.while(%arg0, %arg1)
  // CHECK: hlo.send
  %0:2 = hlo.while(%x, %y) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    hlo.send %a {channel = 1, channel_name = "", types = [tensor<f32>]} : (tensor<f32>) -> ()
    hlo.yield %b, %a : tensor<f32>, tensor<f32>
  }
  return
}

// CHECK-LABEL: @no_trip_and_one_trip(
func.func @no_trip_and_one_trip(%x: tensor<f32>) -> tensor<f32> {
  // CHECK-NEXT: hlo.map exp %arg0
  // CHECK-NEXT: return
  %true = hlo.constant dense<true> : tensor<i1>
  %0:2 = hlo.while(%true, %x) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>) {
  ^bb0(%flag: tensor<i1>, %a: tensor<f32>):
    %go = hlo.map bit_not %flag : (tensor<i1>) -> tensor<i1>
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%flag: tensor<i1>, %a: tensor<f32>):
    %next = hlo.map log %a : (tensor<f32>) -> tensor<f32>
    hlo.yield %flag, %next : tensor<i1>, tensor<f32>
  }
  %1:2 = hlo.while(%true, %0#1) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>) {
  ^bb0(%flag: tensor<i1>, %a: tensor<f32>):
    hlo.yield %flag : tensor<i1>
  } do {
  ^bb0(%flag: tensor<i1>, %a: tensor<f32>):
    %stop = hlo.map bit_not %flag : (tensor<i1>) -> tensor<i1>
    %next = hlo.map exp %a : (tensor<f32>) -> tensor<f32>
    hlo.yield %stop, %next : tensor<i1>, tensor<f32>
  }
  return %1#1 : tensor<f32>
}

// CHECK-LABEL: @one_counter_whose_range_decides_a_test(
func.func @one_counter_whose_range_decides_a_test() {
  // CHECK: hlo.while(%{{[0-9]+}}) :
  // CHECK: } do {
  // CHECK: %[[NEVER:.*]] = hlo.constant dense<false>
  // CHECK: %[[SOMETIMES:.*]] = hlo.map lt
  // CHECK: hlo.send %[[NEVER]], %[[SOMETIMES]]
  %zero = hlo.constant dense<0> : tensor<i32>
  %one = hlo.constant dense<1> : tensor<i32>
  %nine = hlo.constant dense<9> : tensor<i32>
  %0:2 = hlo.while(%zero, %zero) : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  ^bb0(%i: tensor<i32>, %j: tensor<i32>):
    %go = hlo.map lt %i, %nine : (tensor<i32>, tensor<i32>) -> tensor<i1>
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>, %j: tensor<i32>):
    %left = hlo.map sub %nine, %j : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %never = hlo.map lt %left, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %sometimes = hlo.map lt %one, %left : (tensor<i32>, tensor<i32>) -> tensor<i1>
    hlo.send %never, %sometimes {channel = 1, channel_name = "", types = [tensor<i1>, tensor<i1>]} : (tensor<i1>, tensor<i1>) -> ()
    %next_i = hlo.map add %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %next_j = hlo.map add %j, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    hlo.yield %next_i, %next_j : tensor<i32>, tensor<i32>
  }
  return
}
