package native

import "golang.org/x/sys/unix"

// preferHugePages is only advice, and a kernel that refuses it gives ordinary pages.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
