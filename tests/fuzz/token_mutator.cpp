// Edits of single bytes nearly always break the syntax of a text. So most edits here replace a
// whole word, by a number at the edge of some range or by another of the text's words.

#include <algorithm>
#include <array>
#include <cctype>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr std::array kEdges = {"0",
                               "1",
                               "-1",
                               "2",
                               "3",
                               "-2",
                               "7",
                               "8",
                               "31",
                               "32",
                               "33",
                               "64",
                               "255",
                               "256",
                               "65536",
                               "2147483647",
                               "-2147483648",
                               "4294967296",
                               "281474976710656",
                               "4611686018427387904",
                               "9223372036854775807",
                               "-9223372036854775807",
                               "-9223372036854775808",
                               "18446744073709551615",
                               "0.5",
                               "-0.0",
                               "1e300",
                               "1e-300",
                               "[]",
                               "[0]",
                               "null",
                               "true"};

std::vector<std::string_view> words_of(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
  std::vector<std::string_view> words;
  for (auto end = text.begin();;) {
    const auto begin = std::find_if(end, text.end(), in_word);
    if (begin == text.end()) return words;
    end = std::find_if_not(begin, text.end(), in_word);
    words.emplace_back(begin, end);
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t most,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  const auto pick = [&](const auto& items) { return items[random() % items.size()]; };
  const auto is_number = [](std::string_view word) { return word[0] <= '9'; };
  std::string text(bytes, size);
  const std::vector<std::string_view> words = words_of(text);
  if (words.empty() || random() % 4 == 0) return LLVMFuzzerMutate(bytes, size, most);

  // Numbers are the likelier choice.
  std::string_view old = pick(words);
  for (int k = 0; k < 3 && !is_number(old); ++k) old = pick(words);
  const std::string replacement(is_number(old) ? pick(kEdges) : pick(words));
  text.replace(old.data() - text.data(), old.size(), replacement);
  return text.copy(bytes, most);
}
// NOLINTEND(readability-identifier-naming)
