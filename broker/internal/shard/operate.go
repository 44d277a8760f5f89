package shard

// operate answers an operator with the shard's figures.
func (s *Shard) operate(c call, _ []byte) { s.reply(c, s.Figures()) }
