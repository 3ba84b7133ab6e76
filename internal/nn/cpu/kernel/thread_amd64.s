#include "textflag.h"

TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

TEXT ·floatMode(SB), NOSPLIT, $8-4
	STMXCSR (SP)
	MOVL    (SP), AX
	MOVL    AX, ret+0(FP)
	RET

TEXT ·setFloatMode(SB), NOSPLIT, $0-4
	LDMXCSR mode+0(FP)
	RET
