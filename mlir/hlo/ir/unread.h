// The mark of a fill that need not be done.

#ifndef FERRY_MLIR_HLO_IR_UNREAD_H_
#define FERRY_MLIR_HLO_IR_UNREAD_H_

namespace ferry::hlo {

// A unit on a splat constant or a fusion: each element of its results is overwritten before anything depends on it.
inline constexpr char kUnread[] = "unread";

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_IR_UNREAD_H_
