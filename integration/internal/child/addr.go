package child

import "net"

// FreeAddrs returns n different "ip:port" that nothing listens on. Outgoing connections
// take their ports on 127.0.0.1, so none takes one of these while its process is down.
func FreeAddrs(n int) (addrs []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.10.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

// FreeAddr returns one of [FreeAddrs].
func FreeAddr() (string, error) {
	addrs, err := FreeAddrs(1)
	if err != nil {
		return "", err
	}
	return addrs[0], nil
}
