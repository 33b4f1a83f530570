from concurrent.futures import ThreadPoolExecutor

import torch

from sciglass_opt.training.torch_state import seed_torch, select_device, use_single_thread


def draw_seeded_numbers(seed):
    with seed_torch(seed):
        return [torch.rand(2000)[0].item() for _ in range(50)]


def test_use_single_thread_restores_the_thread_count():
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    with use_single_thread():
        inner_thread_count = torch.get_num_threads()
    restored_thread_count = torch.get_num_threads()
    torch.set_num_threads(original_thread_count)
    assert inner_thread_count == 1
    assert restored_thread_count == 3


def test_seed_torch_gives_the_stream_of_the_seed():
    expected = torch.rand(3, generator=torch.Generator().manual_seed(7))
    with seed_torch(7):
        assert torch.equal(torch.rand(3), expected)


def test_nested_seed_torch_restores_the_generator():
    original_state = torch.get_rng_state()
    with seed_torch(1), seed_torch(2):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), original_state)


def test_seed_torch_isolates_threads():
    with ThreadPoolExecutor(4) as executor:
        concurrent_numbers = list(executor.map(draw_seeded_numbers, range(8)))
    assert concurrent_numbers == [draw_seeded_numbers(seed) for seed in range(8)]


def test_select_device_prefers_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert select_device().type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_device().type == "cpu"
