// The commands as functions, so that the wheel's one library can hold them all.

#ifndef FERRY_TOOLS_CLI_MAINS_H_
#define FERRY_TOOLS_CLI_MAINS_H_

extern "C" {

[[gnu::visibility("default")]] int FerryMain(int argc, char** argv);
[[gnu::visibility("default")]] int FerryOptMain(int argc, char** argv);

}  // extern "C"

#endif  // FERRY_TOOLS_CLI_MAINS_H_
