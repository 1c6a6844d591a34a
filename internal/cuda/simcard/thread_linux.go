package simcard

import "syscall"

func threadID() int { return syscall.Gettid() }
