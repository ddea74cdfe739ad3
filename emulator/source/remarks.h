// What the emulator tells the harness of a call that raised no fault.
#pragma once

#include <string>

#include "emulator.h"

namespace lb::emu {

void forget_remarks();

// Shown with a pass.
void add_caveat(const std::string& text);

// Shown if the result is wrong. The first few sites are kept, each once.
bool is_new_suspect(const Site& site);
void add_suspect(const Site& site, const std::string& text);
const std::string& suspects();

}  // namespace lb::emu
