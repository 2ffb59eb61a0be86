/* A compiler driver: runs the host's C compiler with more warnings. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  char *command[argc + 3];
  size_t words = 0;
  command[words++] = HOST_CC;
  command[words++] = "-Wall";
  command[words++] = "-Wextra";
  while (*++argv)
    command[words++] = *argv;
  command[words] = NULL;

  execvp(command[0], command);
  perror(command[0]);
  return EXIT_FAILURE;
}
