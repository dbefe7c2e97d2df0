package main

import (
	"strings"

	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
)

// A byte-level vocabulary writes each byte as one visible character.
var (
	runeOfByte = byteAlphabet()
	byteOfRune = lo.Invert(runeOfByte)
)

// byteAlphabet keeps the visible characters of Latin-1, and gives the other bytes the characters from U+0100.
func byteAlphabet() map[byte]rune {
	const softHyphen = 0xad
	alphabet := map[byte]rune{}
	spare := rune(0x100)
	for r := range rune(256) {
		visible := '!' <= r && r <= '~' || '¡' <= r && r != softHyphen
		if visible {
			alphabet[byte(r)] = r
		} else {
			alphabet[byte(r)] = spare
			spare++
		}
	}
	return alphabet
}

func toByteLevel(text string) string {
	var written strings.Builder
	for _, b := range []byte(text) {
		written.WriteRune(runeOfByte[b])
	}
	return written.String()
}

// fromByteLevel returns the text that tokens spell. A token may hold part of a character, and each character
// that is left incomplete becomes one U+FFFD.
func fromByteLevel(pieces []string) string {
	data := lo.FlatMap(pieces, func(piece string, _ int) []byte { return pieceBytes(piece) })
	text, _ := unicode.UTF8.NewDecoder().Bytes(data) // it replaces what is invalid, and never fails
	return string(text)
}

// pieceBytes returns a token's bytes. One with a character outside the alphabet, as an added token may have,
// stands for itself.
func pieceBytes(piece string) []byte {
	var data []byte
	for _, r := range piece {
		b, known := byteOfRune[r]
		if !known {
			return []byte(piece)
		}
		data = append(data, b)
	}
	return data
}
