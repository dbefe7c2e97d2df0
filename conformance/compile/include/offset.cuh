#pragma once

constexpr float offset = 0.5f;
