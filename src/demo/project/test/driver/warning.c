// Warnings are on without being asked for.
// RUN: minicc -fsyntax-only "%s" 2>&1 | grep unused-parameter

int first(int a, int b) { return a; }
