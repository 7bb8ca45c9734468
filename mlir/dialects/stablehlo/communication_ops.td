// The ops of the stablehlo dialect that talk to the host or to other devices. Part of ops.td.

//===--- Tokens and transfers ---===//

def AfterAllOp : PureOp<"after_all"> {
  let arguments = (ins Variadic<Token>:$inputs);
  let results = (outs Token:$result);
  let assemblyFormat = "$inputs attr-dict `:` custom<SharedTypeOfAll>(ref($inputs), type($inputs), type($result))";
  let hasVerifier = 0;
}

def CreateTokenOp : PureOp<"create_token"> {
  let results = (outs Token:$output);
  let assemblyFormat = "attr-dict `:` type(results)";
  let hasVerifier = 0;
}

def InfeedOp : Stablehlo_Op<"infeed"> {
  let arguments = (ins Token:$token, DefaultValuedOptionalStrAttr<StrAttr, "">:$infeed_config,
                       OptionalAttr<ArrayAttr>:$layout);
  let results = (outs Variadic<TensorOrToken>);
}

def OutfeedOp : Stablehlo_Op<"outfeed"> {
  let arguments = (ins Variadic<AnyElements>:$inputs, Token:$token,
                       DefaultValuedOptionalStrAttr<StrAttr, "">:$outfeed_config);
  let results = (outs Token:$result);
  let hasVerifier = 0;
}

defvar transfer_attributes = (ins ChannelHandleAttr:$channel_handle, Flag:$is_host_transfer,
                                  OptionalAttr<I64ElementsAttr>:$source_target_pairs);

def RecvOp : Stablehlo_Op<"recv"> {
  let arguments = !con((ins Token:$token), transfer_attributes);
  let results = (outs Variadic<TensorOrToken>);
}

def SendOp : Stablehlo_Op<"send"> {
  let arguments = !con((ins Variadic<AnyElements>:$inputs, Token:$token), transfer_attributes);
  let results = (outs Token:$result);
}

//===--- Collectives ---===//

class ProcessIdOp<string mnemonic> : PureOp<mnemonic> {
  let results = (outs 0DTensorOf<[UI32]>:$result);
  let assemblyFormat = "attr-dict `:` type(results)";
  let hasVerifier = 0;
}

def PartitionIdOp : ProcessIdOp<"partition_id">;
def ReplicaIdOp : ProcessIdOp<"replica_id">;

defvar group_attributes = (ins AnyAttrOf<[I64ElementsAttr, ReplicaGroupMeshAxesAttr]>:$replica_groups,
                               OptionalAttr<ChannelHandleAttr>:$channel_handle);

class CollectiveOp<string mnemonic, dag before, dag after = (ins)> : Stablehlo_Op<mnemonic> {
  let arguments = !con(before, group_attributes, after);
  let results = (outs Variadic<Elements>);
}

class ReducingCollectiveOp<string mnemonic, dag before, dag after = (ins)>
    : CollectiveOp<mnemonic, before, !con((ins UnitAttr:$use_global_device_ids), after)> {
  let regions = (region SizedRegion<1>:$computation);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def AllGatherOp : CollectiveOp<"all_gather", (ins Variadic<Elements>:$operands, I64Attr:$all_gather_dim),
                               (ins UnitAttr:$use_global_device_ids)>;
def AllReduceOp : ReducingCollectiveOp<"all_reduce", (ins Variadic<Elements>:$operands)>;
def AllToAllOp : CollectiveOp<"all_to_all", (ins Variadic<Elements>:$operands, I64Attr:$split_dimension,
                                                 I64Attr:$concat_dimension, I64Attr:$split_count)>;
def CollectiveBroadcastOp : CollectiveOp<"collective_broadcast", (ins Variadic<Elements>:$operands),
                                         (ins UnitAttr:$has_dynamic_root)>;
def CollectiveReduceOp : ReducingCollectiveOp<"collective_reduce", (ins Variadic<Elements>:$operands),
                                              (ins UnitAttr:$has_dynamic_root)>;
def ReduceScatterOp : ReducingCollectiveOp<"reduce_scatter", (ins Elements:$operand, I64Attr:$scatter_dimension)> {
  let results = (outs Elements:$result);
}

def CollectivePermuteOp : Stablehlo_Op<"collective_permute"> {
  let arguments = (ins Elements:$operand, I64ElementsAttr:$source_target_pairs,
                       OptionalAttr<ChannelHandleAttr>:$channel_handle);
  let results = (outs Elements:$result);
}

def CrossReplicaSumOp : PureOp<"cross-replica-sum"> {
  let arguments = (ins Elements:$operand, I64ElementsAttr:$replica_groups);
  let extraClassDefinition = verify_uniform;
}

def AsyncStartOp : Stablehlo_Op<"async_start"> {
  let arguments = (ins Variadic<Elements>:$operands);
  let results = (outs Stablehlo_FutureType:$result);
  let regions = (region SizedRegion<1>:$body);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def AsyncDoneOp : Stablehlo_Op<"async_done"> {
  let arguments = (ins Stablehlo_FutureType:$operand);
  let results = (outs Elements:$result);
}
