//go:build gc && !purego

#include "textflag.h"

// func currentFrame() *stackFrame
TEXT ·currentFrame(SB), NOSPLIT|NOFRAME, $0-8
	MOVD R29, ret+0(FP)
	RET
