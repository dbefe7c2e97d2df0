package ir

// OpCount is the number of rows in the table of node kinds.
const OpCount = len(opTable)
