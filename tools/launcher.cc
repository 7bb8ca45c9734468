// Starts the command that the build names, whether it is linked in or in a shared library.

#include "tools/cli/mains.h"

int main(int argc, char** argv) { return FERRY_MAIN(argc, argv); }
