// language.h and library.h, which every kernel gets, stand for this header.
