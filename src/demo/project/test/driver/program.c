// A program compiles and runs.
// RUN: minicc "%s" -o "%t"
// RUN: "%t"

int main(void) { return 0; }
