#include <stdio.h>
#include <trunnion.h>

int main(void) { return puts(trunnion_version().ptr) == EOF; }
