#include "textflag.h"

#define FLUSH_SUBNORMALS (1<<24)

// func Call(kernel uintptr, table *uintptr, scratch uintptr, begin, end int)
TEXT ·Call(SB), NOSPLIT, $16-40
	MOVD kernel+0(FP), R4
	MOVD table+8(FP), R0
	MOVD scratch+16(FP), R1
	MOVD begin+24(FP), R2
	MOVD end+32(FP), R3
	MOVD $FLUSH_SUBNORMALS, R5
	MSR  R5, FPCR
	CALL (R4)
	MSR  ZR, FPCR
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	YIELD
	RET
