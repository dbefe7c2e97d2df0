package hidden

type Settings struct{ Depth int }
