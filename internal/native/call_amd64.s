#include "textflag.h"

#define DEFAULT_MXCSR 0x1f80
#define FLUSH_SUBNORMALS 0x8040

// func Call(kernel uintptr, table *uintptr, scratch uintptr, begin, end int)
TEXT ·Call(SB), NOSPLIT, $8-40
	MOVL    $(DEFAULT_MXCSR|FLUSH_SUBNORMALS), 0(SP)
	MOVL    $DEFAULT_MXCSR, 4(SP)
	MOVQ    kernel+0(FP), AX
	MOVQ    table+8(FP), DI
	MOVQ    scratch+16(FP), SI
	MOVQ    begin+24(FP), DX
	MOVQ    end+32(FP), CX
	LDMXCSR 0(SP)
	CALL    AX
	LDMXCSR 4(SP)
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
