package main

// relaxTimers does nothing, since timer slack is a setting of Linux.
func relaxTimers() {}
