//go:build gc && !purego

#include "textflag.h"

// func currentFrame() *stackFrame
TEXT ·currentFrame(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ BP, ret+0(FP)
	RET
