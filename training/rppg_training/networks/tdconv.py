"""TDConv: a temporal difference convolution (Yu et al., 2022), batch norm and ReLU, from tokens to tokens."""

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights


class TdConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, grid: tuple[int, int, int], theta: float) -> None:
        super().__init__()
        self.grid = grid
        self.theta = theta
        self.conv = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
        self.norm: nn.BatchNorm3d | None = nn.BatchNorm3d(outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, N, inputs) to (B, N, outputs). Tokens are a channels-last volume already, so nothing is copied."""
        volume = tokens.unflatten(1, self.grid).permute(0, 4, 1, 2, 3)
        if self.norm is None:
            volume = self.conv(volume)
        else:
            volume = self.norm(functional.conv3d(volume, self.kernel(), padding=1))
        return functional.relu(volume).permute(0, 2, 3, 4, 1).flatten(1, 3)

    def kernel(self) -> Tensor:
        """The difference term reads only the centre sample, so it folds exactly into the centre tap."""
        weight = self.conv.weight
        neighbours = weight[:, :, ::2].sum((2, 3, 4), keepdim=True)
        return weight - self.theta * functional.pad(neighbours, (1,) * 6)

    def fold(self) -> None:
        """Leave one plain convolution. For inference only."""
        norm = self.norm
        assert norm is not None and norm.running_mean is not None and norm.running_var is not None
        self.conv.weight, self.conv.bias = fuse_conv_bn_weights(
            self.kernel().detach(), None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self.norm = None
