// Writes the C header of a library.

#ifndef FERRY_COMPILER_AOT_HEADER_H_
#define FERRY_COMPILER_AOT_HEADER_H_

#include <string>
#include <string_view>

#include "proto/executable.pb.h"
#include "runtime/executable/signature.h"
#include "runtime/standalone/model.h"

namespace ferry::aot {

// `name` is a C identifier. The names in `signature` may be any bytes.
std::string WriteHeader(const std::string& name, const Signature& signature, standalone::Scratch scratch,
                        const proto::Executable& executable);

// What NAME_signature returns; docs/aot.md has the format.
std::string SignatureAsJson(const Signature& signature);

bool IsGeneratedHeader(std::string_view text);

// What C callers know a transfer's channel by: its name, or else its number.
std::string ChannelName(const Transfer& transfer);

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_HEADER_H_
