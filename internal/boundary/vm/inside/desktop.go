package inside

func startDesktop() error { return nil }
