package exec

// Vacate takes the block of a pool's first arena back, as a shortage of memory would.
func Vacate(p *Pool) { p.arenas.first.Vacate() }
